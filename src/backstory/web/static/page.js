import "./editor.js";
import "./keys.js";
import { latestOnly } from "./latest.js";
import "./search.js";

localStorage.setItem("base", document.documentElement.dataset.base);

const address = new URL(location);
if (address.searchParams.has("notice")) {
  address.searchParams.delete("notice");
  history.replaceState(null, "", address);
  // A change made on this page comes back to it, and should come back to the same spot.
  const [path, offset] = JSON.parse(sessionStorage.getItem("spot") ?? "[]");
  if (path === location.pathname) scrollTo(0, offset);
}

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  sessionStorage.setItem("spot", JSON.stringify([location.pathname, scrollY]));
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
