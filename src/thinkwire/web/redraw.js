// Replaces what a view shows, and keeps the reader's place in it: the scroll position, the focus, and what is
// unfolded. A part is known again by the `data-key` on it or around it.

const PARTS = "[data-key], details, summary, button, .scrolls, .plot";

function partsOf(view) {
  const name = (part) => `${part.closest("[data-key]")?.dataset.key} ${part.tagName} ${part.className}`;
  return new Map([...view.querySelectorAll(PARTS)].map((part) => [name(part), part]));
}

export function redraw(view, ...children) {
  const before = [...partsOf(view)].map(([name, part]) => {
    const { top, height } = part.getBoundingClientRect();
    const { open, scrollTop, scrollLeft } = part;
    return { name, top, height, open, scrollTop, scrollLeft, focused: part === document.activeElement };
  });
  const [scrolled, isPastTop] = [scrollY, view.getBoundingClientRect().top < 0];
  view.replaceChildren(...children);
  const parts = partsOf(view);
  const kept = before.filter(({ name }) => parts.has(name)).map((was) => [parts.get(was.name), was]);
  for (const [part, { open, height }] of kept) {
    if (open) part.open = true;
    // A plot is drawn a frame later, and holds its place until then.
    if (part.matches(".plot")) part.style.minHeight = `${height}px`;
  }
  for (const [part, { scrollTop, scrollLeft, focused }] of kept) {
    if (scrollTop || scrollLeft) part.scrollTo(scrollLeft, scrollTop);
    if (focused) part.focus({ preventScroll: true });
  }
  // The first part in sight stays where it is, even if there is now more above it.
  const [anchor, was] = (isPastTop && kept.find(([, { top, height }]) => height && top >= 0)) || [];
  scrollTo(scrollX, anchor ? scrollY + anchor.getBoundingClientRect().top - was.top : scrolled);
}
