// The entry point: a module federation container, which is how JupyterLab loads a prebuilt extension.

import { shared } from "./shared";

/** By package and version. JupyterLab registers its own copies before any extension's. */
type ShareScope = Record<string, Record<string, { get(): Promise<() => unknown> }>>;
declare const SHARED: string[];
declare global {
  var _JUPYTERLAB: Record<string, unknown> | undefined;
}

let scope: ShareScope;

async function load(name: string): Promise<void> {
  const factory = await Object.values(scope[name])[0].get();
  shared.set(name, factory());
}

(globalThis._JUPYTERLAB ??= {})["kernel-course"] = {
  init(given: ShareScope) {
    scope = given;
  },
  async get() {
    await Promise.all(SHARED.map(load));
    const { plugins } = await import("./plugins");
    return () => ({ __esModule: true, default: plugins });
  },
};
