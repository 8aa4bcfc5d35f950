// Every form works without this; it only saves a click, or asks before a step that cannot be undone.
for (const select of document.querySelectorAll("select[data-live]")) {
  select.addEventListener("change", () => select.form.requestSubmit());
}
for (const form of document.querySelectorAll("form[data-confirm]")) {
  form.addEventListener("submit", (event) => confirm(form.dataset.confirm) || event.preventDefault());
}
