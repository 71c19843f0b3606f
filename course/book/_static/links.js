// Where links lead: to the reader's own notebook in the JupyterLab that is open, and to passages inside folds.

const LAB = "kernel-course-lab"; // JupyterLab's channel, lock and window; web/lab/links.ts knows it too
// `kernel-course start` serves the site from JupyterLab. Anywhere else, a notebook's link downloads a fresh copy.
const [labRoot, servedByLab] = location.pathname.split("/static/course/");

async function isLabOpen() {
  // Over plain HTTP from another machine there are no locks to ask.
  return !navigator.locks || (await navigator.locks.query()).held.some(({ name }) => name === LAB);
}

async function openNotebook(link) {
  const path = link.pathname.split("/notebooks/").pop();
  if (!(await isLabOpen())) return open(`${labRoot}/lab/tree/${path}${link.hash}`, LAB);
  new BroadcastChannel(LAB).postMessage({ path: decodeURIComponent(path), cell: link.hash.split("=")[1] });
  if (window.opener?.name === LAB) open("", LAB).focus(); // a browser lets a page raise only a tab that it is tied to
  document.querySelector(".kc-opened")?.remove();
  link.after(Object.assign(document.createElement("span"), { className: "kc-opened", role: "status", textContent: "Opened in your JupyterLab tab." }));
}

for (const kind of ["click", "auxclick"]) {
  addEventListener(kind, (event) => {
    const link = event.target.closest?.("a.kc-notebook");
    if (!link || event.button > 1) return;
    if (servedByLab === undefined) return link.setAttribute("download", "");
    event.preventDefault();
    openNotebook(link);
  });
}

function showTarget() {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  for (let fold = target?.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  if (target?.id.startsWith("passage-")) target.scrollIntoView({ block: "center", behavior: "instant" });
}

addEventListener("hashchange", showTarget);
addEventListener("load", showTarget); // by when the interactives above it have their heights
