/* Keys to the colours of a chart. */
/* global el */
/* exported swatch, legendToggle */

/* `tint` is a colour's name in the palette. */
function swatch(tint) {
    return el(`i.swatch.${tint}`);
}

/* A button that is pressed while its part of the chart shows. `isShown` is asked again by `refresh`. */
function legendToggle(content, isShown, setShown) {
    const button = el("button.toggle", content);
    const refresh = () => button.setAttribute("aria-pressed", isShown());
    button.addEventListener("click", () => setShown(!isShown()));
    refresh();
    return {button, refresh};
}
