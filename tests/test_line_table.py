import pytest

from autograder.line_table import answer_files, source_files, source_line


@pytest.mark.parametrize(
    "named", ['"answer.cu"', '"/tmp/a b/answer.cu"', '"/tmp/a" "answer.cu"', '"answer.cu", 1700000000, 120']
)
def test_a_file_is_known_by_its_base_name_in_each_form_of_the_directive(named):
    assert source_files(f'\t.file\t1 {named}\n\t.file\t2 "include/hopper.cuh"') == {1: "answer.cu", 2: "hopper.cuh"}


def test_a_file_whose_name_only_ends_like_the_answers_is_not_the_answer():
    assert answer_files('.file 1 "other-answer.cu"\n.file 2 "answer.cu"\n.file 3 "answer.py"', "cuda") == {2}


@pytest.mark.parametrize(("number", "line"), [(1, None), (2, 7), (3, 7), (4, 9), (5, 9)])
def test_an_instruction_belongs_to_the_latest_line_of_the_answer_that_was_named(number, line):
    ptx = [".loc 2 40 1", ".loc 1 7 1", ".loc 1 0 1", ".loc 2 41 1, function_name f, inlined_at 1 9 5", "ret;"]
    assert source_line("\n".join([*ptx, '.file 1 "answer.cu"', '.file 2 "hopper.cuh"']), number, "cuda") == line
