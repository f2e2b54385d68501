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
  acceptPastedErrors(query);
  query.setSelectionRange(query.value.length, query.value.length);
  // Typing may have begun before this script was loaded.
  if (query.value !== query.defaultValue) search(0);
}

/** Makes a text area act as a search box that grows, and that a long traceback fits in. */
function acceptPastedErrors(query) {
  const fit = () => {
    query.style.height = "auto";
    query.style.height = `${query.scrollHeight + 2}px`;
  };
  fit();
  query.addEventListener("input", fit);
  query.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    query.form.requestSubmit();
  });
  // The browser would cut off the end, which is where most programs say what went wrong.
  query.addEventListener("paste", (event) => {
    const text = event.clipboardData.getData("text").replaceAll("\r\n", "\n").trim();
    const room = query.maxLength - query.value.length + query.selectionEnd - query.selectionStart;
    if (text.length <= room || room < 20) return;
    event.preventDefault();
    const start = text.slice(0, room / 3).replace(/\n.*$/, "");
    const end = text.slice(start.length + 3 - room).replace(/^.*\n/, "");
    query.setRangeText(`${start}\n…\n${end}`, query.selectionStart, query.selectionEnd, "end");
    query.dispatchEvent(new Event("input", { bubbles: true }));
  });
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
