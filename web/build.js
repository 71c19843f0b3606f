// Bundle the JupyterLab extension and the site's search into the Python package. With --check, only compare.

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { build } from "esbuild";

const EXTENSION = "../autograder/lab/data/share/jupyter/labextensions/kernel-course";
// JupyterLab supplies these when it loads the extension. Any other package that is imported is bundled.
const SHARED = [
  "@codemirror/language",
  "@codemirror/state",
  "@codemirror/view",
  "@jupyterlab/application",
  "@jupyterlab/cells",
  "@jupyterlab/codemirror",
  "@jupyterlab/coreutils",
  "@jupyterlab/notebook",
  "@jupyterlab/services",
  "@jupyterlab/ui-components",
  "@lumino/widgets",
];

const fromJupyterLab = {
  name: "shared",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^@/ }, ({ path }) => (SHARED.includes(path) ? { path, namespace: "shared" } : undefined));
    onLoad({ filter: /./, namespace: "shared" }, ({ path }) => ({
      contents: `import { shared } from "./lab/shared"; module.exports = shared.get("${path}");`,
      resolveDir: ".",
    }));
  },
};

/** Return an entry point as one script, under the licence of the package that is bundled into it. */
async function bundle(entry, licence) {
  const { outputFiles } = await build({
    entryPoints: [entry],
    bundle: true,
    minify: true,
    write: false,
    target: "es2022",
    loader: { ".css": "text", ".svg": "text" },
    define: { SHARED: JSON.stringify(SHARED) },
    plugins: [fromJupyterLab],
    banner: { js: `/* Built from web/${entry}. It includes ${dirname(licence)}:\n\n${read(`node_modules/${licence}`)}*/` },
  });
  return outputFiles[0].text;
}

/** Return the lock file without its packages' notices, which hold addresses. */
function plainLock() {
  const lock = JSON.parse(read("package-lock.json"));
  for (const entry of Object.values(lock.packages)) for (const key of ["funding", "deprecated"]) delete entry[key];
  return lock;
}

const read = (path) => readFileSync(path, "utf8").replaceAll("\r\n", "\n");
const json = (value) => `${JSON.stringify(value, null, 2)}\n`;

const extension = await bundle("lab/container.ts", "@codemirror/legacy-modes/LICENSE");
const digest = createHash("sha256").update(extension).digest("hex").slice(0, 16); // so that no browser keeps an old one
const outputs = {
  [`${EXTENSION}/static/remoteEntry.js`]: extension,
  [`${EXTENSION}/package.json`]: json({
    name: "kernel-course",
    version: "1.0.0",
    description: "CUDA cells, linked reports and a course panel, for Kernel Course",
    jupyterlab: { extension: true, _build: { load: `static/remoteEntry.js?v=${digest}`, extension: "./extension" } },
  }),
  "../autograder/site/static/search.js": await bundle("site/search.ts", "minisearch/LICENSE.txt"),
  "package-lock.json": json(plainLock()),
};

for (const [path, text] of Object.entries(outputs)) {
  if (existsSync(path) && read(path) === text) continue;
  if (process.argv.includes("--check")) {
    console.error(`${path} does not match its source. Run \`npm run build\` in web/, and commit what it writes.`);
    process.exitCode = 1;
  } else {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  }
}
