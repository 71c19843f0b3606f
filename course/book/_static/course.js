// What the reader has read and answered, kept in this browser, and links that open their own notebooks.

// One key for each thing remembered, so that two tabs never overwrite each other.
const recall = (key) => localStorage.getItem(`kernel-course/1/${key}`);
const keep = (key, value) => localStorage.setItem(`kernel-course/1/${key}`, value);

function showMarks() {
  for (const mark of document.querySelectorAll("[data-chapter]")) {
    const slug = mark.dataset.chapter;
    mark.querySelector("input").checked = recall(`read/${slug}`) === "true";
    mark.querySelector("small").textContent = recall(`score/${slug}`) ?? "";
  }
  for (const link of document.querySelectorAll(".sidebar-tree a")) {
    const slug = link.pathname.match(/chapters\/([\w-]+)\.html$/)?.[1];
    link.classList.toggle("kc-read", recall(`read/${slug}`) === "true");
  }
}

for (const mark of document.querySelectorAll("[data-chapter]")) {
  mark.querySelector("input").addEventListener("change", (event) => {
    keep(`read/${mark.dataset.chapter}`, event.target.checked);
    showMarks();
  });
}

// A question remembers the text of the first choice opened, so that it survives a reordering of the choices.
const questions = [...document.querySelectorAll(".kc-quiz")].flatMap((quiz) =>
  [...quiz.querySelectorAll(".kc-box")].map((box, index) => {
    const key = `quiz/${quiz.dataset.quiz}/${index}`, choices = [...box.querySelectorAll("details")];
    return { key, choices, first: () => choices.find((choice) => choice.firstChild.textContent === recall(key)) };
  }),
);

for (const { key, choices, first } of questions) {
  first()?.setAttribute("open", "");
  for (const choice of choices) {
    choice.firstChild.addEventListener("click", () => {
      if (!first()) keep(key, choice.firstChild.textContent);
      const answered = questions.map((question) => question.first()).filter(Boolean);
      const right = answered.filter((chosen) => chosen.querySelector(".kc-pass")).length;
      const slug = document.querySelector("[data-chapter]")?.dataset.chapter;
      keep(`score/${slug}`, `${answered.length} of ${questions.length} questions answered, ${right} right first time`);
      showMarks();
    });
  }
}

// `kernel-course start` serves the site from JupyterLab. Anywhere else, a notebook's link downloads a fresh copy.
const [lab, servedByLab] = location.pathname.split("/static/course/");
for (const link of document.querySelectorAll("a.kc-notebook")) {
  if (servedByLab === undefined) link.download = "";
  else Object.assign(link, { href: `${lab}/lab/tree/${link.pathname.split("/notebooks/").pop()}`, target: "kernel-course-lab" });
}

showMarks();
addEventListener("pageshow", showMarks);
