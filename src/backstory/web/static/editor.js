const form = document.querySelector("#editor");
if (form) {
  guardUnsavedText();
  offerPreview();
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      form.requestSubmit(document.querySelector("#save"));
    }
  });
}

function guardUnsavedText() {
  let isUnsaved = "unsaved" in form.dataset;
  form.addEventListener("input", () => (isUnsaved = true));
  form.addEventListener("submit", () => (isUnsaved = false));
  for (const link of document.querySelectorAll("[data-discard]")) {
    link.addEventListener("click", () => (isUnsaved = false));
  }
  addEventListener("beforeunload", (event) => isUnsaved && event.preventDefault());
}

function offerPreview() {
  const button = form.querySelector("[data-preview]");
  const { content } = form.elements;
  const preview = document.querySelector("#preview");
  const show = (isPreview) => {
    button.ariaPressed = String(isPreview);
    content.hidden = isPreview;
    preview.hidden = !isPreview;
  };
  content.addEventListener("invalid", () => show(false));
  button.addEventListener("click", async () => {
    if (content.hidden) return show(false);
    const body = new URLSearchParams({ content: content.value });
    preview.innerHTML = await (await fetch(button.dataset.preview, { method: "POST", body })).text();
    show(true);
  });
}
