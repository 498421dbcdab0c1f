import js from "@eslint/js";

// tsc knows Node's globals, and reports what is undefined.
export default [js.configs.recommended, { rules: { "no-undef": "off" } }];
