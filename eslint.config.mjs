import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target", "**/.venv", "**/yukue-data"] },
  js.configs.recommended,
  { ignores: ["crates/console/assets/console.mjs"], languageOptions: { globals: globals.node } },
  { files: ["crates/console/assets/console.mjs"], languageOptions: { globals: globals.browser } },
];
