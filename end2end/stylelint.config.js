export default {
  extends: "stylelint-config-standard",
  // Rules are grouped by the part that they style, not sorted by specificity.
  rules: { "no-descending-specificity": null },
};
