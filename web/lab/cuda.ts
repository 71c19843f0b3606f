// CUDA C++ in the cells that hold it: colours, comments and indentation.

import { indentOnInput, StreamLanguage } from "@codemirror/language";
import { cpp } from "@codemirror/legacy-modes/mode/clike";
import { Compartment, EditorState, type Extension, Prec } from "@codemirror/state";

const CUDA_CELL = /^\s*%%(cuda(\s|$)|writefile .*\.cuh?\s*(\n|$))/;
const HEAD = 500; // characters, in which a magic line lies
const WORDS: [RegExp, string][] = [
  [/^__(global|device|host|shared|constant|managed|restrict|forceinline|noinline|launch_bounds|align|grid_constant|cluster_dims|maxnreg)__$/, "keyword"],
  [/^(threadIdx|blockIdx|blockDim|gridDim|warpSize)$/, "variableName.special"],
  [/^((u?(char|short|int|long|longlong)|float|double)[1-4]|dim3|(__)?half2?|(__)?nv_(bfloat16|fp[468])\w*|CUtensorMap|cuda\w+_t)$/, "type"],
  [/^(__\w+|atomic[A-Z]\w*|make_\w+[1-4]|printf|min|max|(fma|fmin|fmax|fabs|exp2?|log2?|r?sqrt|tanh)f)$/, "builtin"],
];

const language = StreamLanguage.define({
  ...cpp,
  name: "cuda",
  token(stream, state) {
    if (stream.sol() && stream.match(/^\s*%%.*/)) return "meta";
    const style = cpp.token(stream, state);
    if (style === "comment" || style === "string") return style;
    const found = WORDS.find(([word]) => word.test(stream.current()))?.[1] ?? style;
    return found === "type" ? "keyword" : found; // JupyterLab's themes have no colour for a type
  },
});

const compartment = new Compartment();
const editing = (isCuda: boolean): Extension => (isCuda ? [Prec.highest(language), indentOnInput()] : []);

/** Make an editor, which starts with this text, take CUDA C++ for as long as its first line says so. */
export function cudaWhereNamed(source: string): Extension {
  return [
    compartment.of(editing(CUDA_CELL.test(source))),
    EditorState.transactionExtender.of(({ startState, newDoc }) => {
      const [was, is] = [startState.doc, newDoc].map((doc) => CUDA_CELL.test(doc.sliceString(0, HEAD)));
      return was === is ? null : { effects: compartment.reconfigure(editing(is)) };
    }),
  ];
}
