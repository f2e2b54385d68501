document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (act(event.key, event.target)) event.preventDefault();
});

/** True if the key was handled. */
function act(key, target) {
  const query = document.querySelector("#query");
  const step = { ArrowDown: 1, ArrowUp: -1 }[key];
  if (step && target.matches("[data-pick], .picks button")) {
    return move(target.form.querySelectorAll("[data-pick], .picks button"), step);
  }
  // In a query of several lines, the arrows first move the caret.
  if (step && target === query && query.value.includes("\n", query.selectionEnd)) return false;
  if (step && target.matches("#query, [data-row]")) return moveInList(step);
  if (key === "Escape" && target === query) return target.blur() ?? true;
  if (target.matches("input, textarea, select")) return false;
  if (target.matches(".chart a") && /^Arrow(Left|Right)$/.test(key)) {
    return move(document.querySelectorAll(".chart a"), key === "ArrowLeft" ? -1 : 1);
  }
  if (key === "j" || key === "k") return moveInList(key === "j" ? 1 : -1);
  if (key === "/") return use(query ?? document.querySelector(".brand"));
  return use([...document.querySelectorAll("[data-key]")].find((one) => one.dataset.key === key));
}

function moveInList(step) {
  const isInList = document.activeElement.matches("#query, [data-row]");
  const all = document.querySelectorAll(isInList ? "#query, [data-row]" : "[data-row]");
  const next = all[[...all].indexOf(document.activeElement) + step];
  next?.closest("details")?.setAttribute("open", "");
  return move(all, step);
}

function move(elements, step) {
  const next = elements[[...elements].indexOf(document.activeElement) + step];
  next?.focus();
  return Boolean(next);
}

function use(element) {
  if (element?.matches("input, textarea")) {
    element.focus();
    element.select();
  } else {
    element?.click();
  }
  return Boolean(element);
}
