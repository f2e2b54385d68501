// Restores the scroll position after Back or a change, or scrolls to the turn that was asked for.
const rows = () => [...document.querySelectorAll("[data-row]")];
const folds = () => [...document.querySelectorAll("main details")];

// No page may be cached, so the browser builds it anew on Back, and the search box takes the focus.
document.addEventListener("click", ({ target }) => {
  if (!target.closest("a[href]")) return;
  const row = rows().indexOf(target.closest("a"));
  history.replaceState({ offset: scrollY, row, open: folds().map((fold) => fold.open) }, "");
});

document.addEventListener("submit", () => {
  sessionStorage.setItem("scroll", JSON.stringify([location.pathname, scrollY]));
});

const address = new URL(location);
const [arrival] = performance.getEntriesByType("navigation");
if (arrival?.type === "back_forward" && history.state) {
  const { offset, row, open } = history.state;
  folds().forEach((fold, index) => (fold.open = open[index]));
  document.querySelector("[autofocus]")?.removeAttribute("autofocus");
  rows()[row]?.focus({ preventScroll: true });
  scrollTo(0, offset);
} else if (address.searchParams.has("notice")) {
  address.searchParams.delete("notice");
  history.replaceState(null, "", address);
  const [path, offset] = JSON.parse(sessionStorage.getItem("scroll") ?? "[]");
  if (path === location.pathname) scrollTo(0, offset);
} else {
  const turn = document.getElementById(document.querySelector("[data-scroll-to]")?.dataset.scrollTo);
  turn?.scrollIntoView({ block: turn.offsetHeight < innerHeight / 2 ? "center" : "start" });
  // So that Tab goes on from here, and a screen reader starts here.
  turn?.setAttribute("tabindex", "-1");
  turn?.focus({ preventScroll: true });
}
