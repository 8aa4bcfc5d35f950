// The page on which a rater begins. It offers the name typed last time, and sends any votes left from then.
import { Outbox } from "./rank_outbox.js";

const KEY = "reconiq.rater";
const input = document.querySelector("input#rater");

new Outbox().send();
if (input) {
  input.value ||= localStorage.getItem(KEY) ?? "";
  input.form.addEventListener("submit", () => localStorage.setItem(KEY, input.value));
}
