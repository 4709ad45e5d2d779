/* Builds the document. Strings only ever become text nodes, so no name or path can turn into markup. */
/* exported readData, svg, swatch, clamp, prose, masthead, section, notice, table, show */

function readData() {
    return JSON.parse(document.getElementById("data").textContent);
}

/* A plain object sets attributes, and the rest are children. They may be nested arrays. False, null and "" are left
 * out, so that `condition && child` works. */
function fill(node, ...parts) {
    for (const part of parts.flat(Infinity).filter(Boolean))
        if (part.constructor === Object)
            Object.entries(part).forEach(([name, value]) => node.setAttribute(name, value));
        else
            node.append(part);
    return node;
}

/* `kind` is a tag with any classes, as in "p.quiet". */
function el(kind, ...parts) {
    const [tag, ...classes] = kind.split(".");
    return fill(document.createElement(tag), classes.length && {class: classes.join(" ")}, parts);
}

function svg(tag, ...parts) {
    return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), parts);
}

/* The key to a colour of a chart, by its name in the palette. */
function swatch(tint, ...parts) {
    return el(`i.swatch.${tint}`, parts);
}

function clamp(value, least, most) {
    return Math.max(least, Math.min(value, most));
}

/* Sets as code what a sentence has in backticks, and its names from OpenCL and clferry. */
function prose(text) {
    const code = /(`[^`]+`|\bcl[A-Z]\w+|\b(?:cl|CL|ferry|FERRY)_\w+)/;
    return text.split(code).map((part, index) => index % 2 ? el("code", part.replace(/`/g, "")) : part);
}

function masthead(command, title, facts) {
    return el("header", el("p.brand", el("b", "clferry"), ` ${command}`), el("h1", title),
        el("ul.facts", facts.filter(Boolean).map(fact => el("li", fact))));
}

function section(title, aside, ...content) {
    return el("section", el("div.heading", el("h2", title), aside && el("span.quiet", aside)), content);
}

function notice(text) {
    return el("p.notice", prose(text));
}

/* The first cell of a row names it. A table too wide for the page scrolls, also by keyboard. */
function table(titles, rows) {
    const head = el("thead", el("tr", titles.map(title => el("th", title))));
    const body = rows.map(([name, ...cells]) =>
        el("tr", el("th", {scope: "row"}, name), cells.map(cell => el("td", cell))));
    return el("div.scrolls", {tabindex: 0}, el("table", head, el("tbody", body)));
}

function show(...content) {
    fill(document.querySelector("main"), content);
}
