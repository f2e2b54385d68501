const form = document.querySelector("#editor");
if (form) {
  guardUnsavedText();
  offerPreview();
}

document.querySelector("#editor, #task")?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    event.currentTarget.requestSubmit(document.querySelector("#save"));
  }
});

function guardUnsavedText() {
  let isUnsaved = "unsaved" in form.dataset;
  let isChecked = false;
  form.addEventListener("input", () => (isUnsaved = true));
  // Check that the server answers first: if it has stopped or restarted, the text would be lost.
  form.addEventListener("submit", async (event) => {
    if (isChecked) return (isUnsaved = false);
    event.preventDefault();
    if ((await preview("")) === null) return;
    isChecked = true;
    form.requestSubmit(event.submitter);
    isChecked = false;
  });
  for (const link of document.querySelectorAll("[data-discard]")) {
    link.addEventListener("click", () => (isUnsaved = false));
  }
  addEventListener("beforeunload", (event) => isUnsaved && event.preventDefault());
}

/** The text as HTML, from the server that this browser last opened. Null if it is down. */
async function preview(content) {
  const base = localStorage.getItem("base");
  const body = new URLSearchParams({ content });
  const answer = await fetch(`${base}/preview`, { method: "POST", body }).catch(() => null);
  const warning = document.querySelector("#offline");
  warning.hidden = Boolean(answer?.ok);
  if (!answer?.ok) {
    warning.scrollIntoView({ block: "nearest" });
    return null;
  }
  const rebase = (one, name) =>
    one.setAttribute(name, one.getAttribute(name).replace(/^\/\w+/, base));
  rebase(form, "action");
  form.querySelectorAll("[formaction]").forEach((button) => rebase(button, "formaction"));
  return answer.text();
}

function offerPreview() {
  const button = form.querySelector("[data-preview]");
  const { content } = form.elements;
  const pane = document.querySelector("#preview");
  const show = (isPreview) => {
    button.ariaPressed = String(isPreview);
    content.hidden = isPreview;
    pane.hidden = !isPreview;
  };
  content.addEventListener("invalid", () => show(false));
  button.addEventListener("click", async () => {
    if (content.hidden) return show(false);
    const html = await preview(content.value);
    if (html === null) return;
    pane.innerHTML = html;
    show(true);
  });
}
