// Redirect a bookmark from an earlier run, or a bare address, to the same page of this run.
// Unlike a cookie, local storage belongs to this port alone.
const base = localStorage.getItem("base");
if (base && !location.pathname.startsWith(base)) {
  const view = location.pathname.replace(/^\/[0-9a-f]{12}(?=\/)/, "");
  const state = new URLSearchParams(location.search);
  state.delete("token");
  location.replace(base + view + (state.size ? `?${state}` : ""));
}
