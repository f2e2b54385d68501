import { latestOnly } from "./latest.js";

const form = document.querySelector("#search");
if (form) searchAsYouType(form);
document.querySelectorAll("[data-pick]").forEach(pickAsYouType);

function searchAsYouType(form) {
  const results = document.querySelector("#results");
  const load = latestOnly(
    (page, url) => {
      const found = page.querySelector("#results");
      if (!found) return location.assign(url);
      results.replaceChildren(...found.childNodes);
      results.ariaBusy = null;
      history.replaceState(null, "", url);
      document.title = page.title;
      const summary = results.querySelector("[data-announce]");
      document.querySelector("#announcement").textContent = summary?.textContent;
    },
    (message) => {
      results.textContent = message;
      results.ariaBusy = null;
    },
  );
  const search = (pause) => {
    const state = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    results.ariaBusy = "true";
    load(form.action + (state.size ? `?${state}` : ""), pause);
  };
  form.addEventListener("input", () => search());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    search(0);
  });
  results.addEventListener("click", (event) => {
    if (!event.target.matches("[data-in-place]")) return;
    event.preventDefault();
    load(event.target.href, 0);
  });
  const { q: query } = form.elements;
  query.setSelectionRange(query.value.length, query.value.length);
  // Typing may have begun before this script was loaded.
  if (query.value !== query.defaultValue) search(0);
}

function pickAsYouType(input) {
  const picks = input.form.querySelector(".picks");
  const load = latestOnly(
    (page) => picks.replaceChildren(...(page.querySelector("main") ? [] : page.body.children)),
    (message) => (picks.textContent = message),
  );
  input.addEventListener("input", () => {
    if (/^\s*(#\d.*|#?\d*\s*)$/.test(input.value)) picks.replaceChildren();
    else load(`${input.dataset.pick}&q=${encodeURIComponent(input.value)}`);
  });
  picks.addEventListener("click", (event) => {
    const chosen = event.target.closest("button");
    if (!chosen) return;
    input.value = chosen.textContent;
    picks.replaceChildren();
    input.focus();
  });
}
