// @ts-check
// Progressive enhancement: every page works without this script.

const POLL_INTERVAL_MS = 15_000;

/** @type {(selector: string, root?: ParentNode) => HTMLElement[]} */
const queryAll = (selector, root = document) =>
  [...root.querySelectorAll(selector)].filter((element) => element instanceof HTMLElement);

/** @type {(selector: string, root: ParentNode) => HTMLInputElement[]} */
const queryInputs = (selector, root) =>
  queryAll(selector, root).filter((element) => element instanceof HTMLInputElement);

/** Only timestamps are `<time>` elements. Calendar dates are not converted. */
function showLocalTimes() {
  const format = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
  for (const time of document.querySelectorAll("time")) {
    time.title = time.textContent ?? "";
    time.textContent = format.format(new Date(time.dateTime));
  }
}

/**
 * Sums totals of one currency, which have the same decimal places, without floating point.
 * @param {string[]} totals
 */
function sumTotals(totals) {
  const places = totals[0].split(".")[1]?.length ?? 0;
  const minorUnits = totals.reduce((sum, total) => sum + BigInt(total.replace(".", "")), 0n);
  const scale = 10n ** BigInt(places);
  const fraction = places ? `.${String(minorUnits % scale).padStart(places, "0")}` : "";
  return (minorUnits / scale).toLocaleString("en-US") + fraction;
}

/** @param {HTMLFormElement} form */
function enhanceInbox(form) {
  const [selectionBar] = queryAll("#selection", form);
  if (!selectionBar) return;
  const [summary] = queryAll("p", selectionBar);
  const updateSelection = () => {
    const selected = queryInputs("[data-total]:checked", form);
    const currencies = new Set(selected.map((checkbox) => checkbox.dataset.currency));
    const totals = [...currencies].sort().map((currency) => {
      const inCurrency = selected.filter((checkbox) => checkbox.dataset.currency === currency);
      const total = sumTotals(inCurrency.map((checkbox) => checkbox.dataset.total ?? "0"));
      return `${total} ${currency}`;
    });
    selectionBar.hidden = selected.length === 0;
    summary.textContent = [`${selected.length} selected`, ...totals].join(" · ");
    for (const section of queryAll("section", form)) {
      const [selectAll] = queryInputs("[data-select-all]", section);
      const checkboxes = queryInputs("[data-total]", section);
      selectAll.checked = checkboxes.length > 0 && checkboxes.every(({ checked }) => checked);
      selectAll.indeterminate = !selectAll.checked && checkboxes.some(({ checked }) => checked);
    }
  };
  form.addEventListener("change", ({ target }) => {
    if (target instanceof HTMLInputElement && "selectAll" in target.dataset) {
      for (const checkbox of queryInputs("[data-total]", target.closest("section") ?? form)) {
        checkbox.checked = target.checked;
      }
    }
    updateSelection();
  });
  addEventListener("pageshow", updateSelection);
  updateSelection();
}

/** @param {HTMLFormElement} form */
function enhanceDraft(form) {
  const [saveButton] = queryAll("#save", form);
  if (!saveButton) return;
  const [approveButton] = queryAll("#approve", form);
  const fields = queryInputs("[data-saved]", form);
  let isDirty = false;
  let isSubmitting = false;
  const updateDirtyState = () => {
    const isEdited = (/** @type {HTMLInputElement} */ field) => field.value !== field.dataset.saved;
    for (const field of fields) field.parentElement?.classList.toggle("typed", isEdited(field));
    isDirty = fields.some(isEdited);
    form.classList.toggle("is-dirty", isDirty);
    // Require a save before approval, so that the merchant sees the new total and flags.
    saveButton.hidden = !isDirty;
    saveButton.classList.add("primary");
    if (approveButton) approveButton.hidden = isDirty;
  };
  form.addEventListener("input", updateDirtyState);
  for (const field of fields) field.addEventListener("focusin", () => field.select());
  form.addEventListener("submit", (event) => {
    const confirmation = event.submitter?.dataset.confirm;
    // A duplicate submission would be rejected, and its error would replace the first response.
    if (isSubmitting || (confirmation && !confirm(confirmation))) event.preventDefault();
    else isSubmitting = true;
    setTimeout(() => (isSubmitting = false), 3000);
  });
  // Approve replaces Save, so it could receive the second click of a double click.
  approveButton?.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  addEventListener("beforeunload", (event) => {
    const hasUnsavedInput = isDirty || form.querySelector("textarea")?.value;
    if (hasUnsavedInput && !isSubmitting) event.preventDefault();
  });
  addEventListener("pageshow", updateDirtyState);
  updateDirtyState();
  pollDraftState(form);
}

/** @param {HTMLFormElement} form */
function pollDraftState(form) {
  const [staleWarning] = queryAll("#stale", form);
  const checkState = async () => {
    if (document.hidden) return;
    // The buttons named "action" shadow `form.action`.
    const url = `${form.getAttribute("action")}/state`;
    const response = await fetch(url, { redirect: "error" }).catch(() => null);
    if (response?.ok) staleWarning.hidden = (await response.json()) === form.dataset.state;
  };
  setInterval(checkState, POLL_INTERVAL_MS);
  document.addEventListener("visibilitychange", checkState);
}

showLocalTimes();
for (const element of queryAll("[data-needs-script]")) element.hidden = false;
for (const element of queryAll("[data-scroll-to-end]")) element.scrollLeft = element.scrollWidth;
for (const button of queryAll("#print")) button.addEventListener("click", () => print());
for (const form of document.forms) {
  if (form.id === "approvals") enhanceInbox(form);
  if (form.id === "review") enhanceDraft(form);
}
