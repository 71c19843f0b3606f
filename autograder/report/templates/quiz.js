// A quiz remembers each question's first answer in this browser, until it is retaken.
// It keeps the choice's text, which survives a reordering, under a key of its own, which no other tab overwrites.
if (!customElements.get("kc-quiz")) customElements.define("kc-quiz", class extends HTMLElement {
  connectedCallback() {
    const retake = this.querySelector(".kc-retake");
    const questions = [...this.querySelectorAll(".kc-box")].map((box, index) => (
      { box, key: `kernel-course/1/quiz/${this.dataset.quiz}/${index}`, choices: [...box.querySelectorAll("details")] }
    ));
    const first = ({ key, choices }) => choices.find((choice) => choice.firstChild.textContent === localStorage.getItem(key));
    const mark = () => {
      for (const question of questions) {
        const chosen = first(question);
        question.box.dataset.answered = chosen ? (chosen.querySelector(".kc-pass") ? "right" : "wrong") : "";
      }
      retake.hidden = !questions.some(first);
      this.dispatchEvent(new Event("kc-answered", { bubbles: true }));
    };
    for (const question of questions) {
      first(question)?.setAttribute("open", "");
      for (const { firstChild: summary } of question.choices) {
        summary.onclick = () => {
          if (!first(question)) localStorage.setItem(question.key, summary.textContent);
          mark();
        };
      }
    }
    retake.onclick = () => {
      for (const { key, choices } of questions) {
        localStorage.removeItem(key);
        for (const choice of choices) choice.open = false;
      }
      mark();
      this.querySelector("summary").focus();
    };
    mark();
  }
});
