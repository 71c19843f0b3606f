// Keep everything within reach: the theme's menus by keyboard, and tables that are wider than the screen.

const DRAWERS = { __navigation: document.querySelector(".sidebar-drawer"), __toc: document.querySelector(".toc-drawer") };

// The theme opens its menus with labels of hidden checkboxes, which only a pointer can press.
for (const label of document.querySelectorAll(".nav-overlay-icon, .toc-overlay-icon, .sidebar-tree label")) {
  const box = label.control;
  const drawer = DRAWERS[box.id];
  Object.assign(label, { tabIndex: 0, role: "button", ariaLabel: box.ariaLabel, ariaExpanded: box.checked });
  box.addEventListener("change", () => (label.ariaExpanded = box.checked));
  label.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    box.click();
    if (box.checked) drawer?.querySelector("a[href]:not([href='#'])").focus();
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || !drawer || !box.checked || !label.offsetParent) return;
    box.click();
    label.focus();
  });
}

function markWideParts() {
  for (const part of document.querySelectorAll(".table-wrapper, .kci-scroll, .kc-maths")) {
    const isWide = part.scrollWidth > part.clientWidth + 1;
    part.classList.toggle("kc-wide", isWide);
    if (isWide) part.tabIndex = 0;
    else part.removeAttribute("tabindex");
  }
}

new MutationObserver(markWideParts).observe(document.querySelector("article"), { childList: true, subtree: true });
new ResizeObserver(() => requestAnimationFrame(markWideParts)).observe(document.querySelector("article"));
