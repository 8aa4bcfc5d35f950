// Every form works without this. It saves a click or some typing, and asks before a step that changes a chart.
for (const select of document.querySelectorAll("select[data-live]")) {
  select.addEventListener("change", () => select.form.requestSubmit());
}
// After Back, a browser restores the choice that left the page, which is not the one that the page shows.
// It may do so after this event, so the menus are reset in a later task.
addEventListener("pageshow", () =>
  setTimeout(() => document.querySelectorAll("select[data-live]").forEach((select) => select.form.reset())),
);
const PATIENCE_MS = 10_000; // If no page has come by then, a form may be sent again.
let sendAgainAt = 0;
addEventListener("pageshow", () => (sendAgainAt = 0));
for (const form of document.querySelectorAll("form")) {
  form.addEventListener("submit", (event) => {
    // A question may name the option that is chosen in the form's menu, as {choice}.
    const choice = form.querySelector("select")?.selectedOptions[0]?.dataset.name;
    const question = event.submitter?.dataset.confirm ?? form.dataset.confirm;
    // The second click of a double click would repeat a step that the first has already taken.
    if (form.method === "post" && event.timeStamp < sendAgainAt) return event.preventDefault();
    if (question && !confirm(choice ? question.replace("{choice}", () => choice) : question)) return event.preventDefault();
    if (form.method === "post") sendAgainAt = performance.now() + PATIENCE_MS;
  });
}
// A name is typed once, and then offered in every form until the tab is closed.
for (const input of document.querySelectorAll("input[name=by]")) {
  input.value ||= sessionStorage.getItem("by") ?? "";
  input.addEventListener("change", () => sessionStorage.setItem("by", input.value));
}
