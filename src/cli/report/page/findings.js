/* A finding: what happened, where, and both fixes. */
/* global el, prose, counted, formatCount, formatBytes, formatTime */
/* exported findingCard, frameText, baseName */

function baseName(path) {
    return path.slice(path.lastIndexOf("/") + 1);
}

/* The function with its line, or with its module where there is no debug information. */
function frameText(frame, shorten) {
    const path = frame.file || frame.module || "";
    const place = shorten(path) + (frame.file && frame.line ? `:${frame.line}` : "");
    return [el("code.function", frame.function || "unknown function"), " ", el("code.quiet", {title: path}, place)];
}

function siteItem(site) {
    const line = [
        el("span.place", frameText(site, baseName), site.detail && [" ", el("span.detail", site.detail)]),
        el("span.value", `${formatCount(site.count)}\u00d7`),
    ];
    if (!site.stack.length)
        return el("li", el("div.site", line));
    return el("li", el("details", el("summary.site", line),
        el("ol.stack", site.stack.map(frame => el("li", frameText(frame, path => path))))));
}

function findingCard(finding) {
    const isError = finding.severity === "error";
    return el(isError ? "article.finding.error" : "article.finding.waste",
        el("div.heading",
            el("h3", el("span.badge", isError ? "Error" : "Waste"), el("code", finding.id),
                finding.confidence === "suspected" && el("span.badge.suspected", "Suspected")),
            el("ul.facts", el("li", counted(finding.count, "time")),
                finding.bytes > 0 && el("li", formatBytes(finding.bytes)),
                finding.seconds > 0 && el("li", el("b", `about ${formatTime(finding.seconds)} to save`)))),
        el("p", prose(finding.summary)),
        finding.sites.length > 0 && el("ul.sites", finding.sites.map(siteItem)),
        el("dl.fixes", [["In OpenCL", finding.fix_opencl], ["With clferry", finding.fix_clferry]].map(([label, text]) =>
            el("div", el("dt", label), el("dd", prose(text))))));
}
