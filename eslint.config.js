import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/vendor/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, uPlot: "readonly" } },
    rules: { curly: "error", eqeqeq: "error", "max-len": ["error", 100], "prefer-const": "error" },
  },
];
