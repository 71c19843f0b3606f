/** JupyterLab's own packages, by name. build.js points the extension's imports of them here. */
export const shared = new Map<string, unknown>();
