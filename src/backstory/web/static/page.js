import "./editor.js";
import "./keys.js";
import { latestOnly } from "./latest.js";
import "./scroll.js";
import "./search.js";

localStorage.setItem("base", document.documentElement.dataset.base);

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.querySelector("[data-dismiss]")?.addEventListener("click", (event) => {
  event.target.closest(".notice").remove();
});

document.querySelector("[data-most-bytes]")?.addEventListener("change", ({ target: input }) => {
  const most = Number(input.dataset.mostBytes);
  const isTooLarge = input.files[0]?.size > most;
  input.setCustomValidity(isTooLarge ? `An attachment may be ${most / 2 ** 20} MB at most.` : "");
  if (input.files.length) input.form.requestSubmit();
});

// A part that shows work in progress fetches itself again until the work is done.
function refresh(part, pause) {
  if (!part?.dataset.refresh) return;
  const show = (page) => {
    const newer = page.getElementById(part.id);
    if (newer) part.replaceWith(newer);
    refresh(newer, 1500);
  };
  latestOnly(show, () => {})(part.dataset.refresh, pause);
}
refresh(document.querySelector("[data-refresh]"), 0);
