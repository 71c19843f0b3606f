// What the reader has read and answered, kept in this browser.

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

// Each quiz remembers its own answers, and says when they change.
addEventListener("kc-answered", () => {
  const count = (selector) => document.querySelectorAll(`.kc-quiz ${selector}`).length;
  const right = count("[data-answered=right]"), answered = right + count("[data-answered=wrong]");
  const score = answered ? `${answered} of ${count(".kc-box")} questions answered, ${right} right first time` : "";
  keep(`score/${document.querySelector("[data-chapter]")?.dataset.chapter}`, score);
  showMarks();
});

showMarks();
addEventListener("pageshow", showMarks);
