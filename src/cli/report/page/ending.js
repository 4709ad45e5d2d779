/* How a run that crashed, hung or was killed came to its end: the last calls and the likely culprit. */
/* global el, prose, section, frameText, baseName */
/* exported endingSection */

function lastCall(call) {
    const outcome = call.returned ? call.error && `${call.error}: ${call.cause}` : "never returned";
    return el("li", el("div.site", el("span.place", el("code.function", call.call), call.kernel && ` of ${call.kernel}`,
        (call.file || call.module) && [" in ", frameText(call, baseName)], outcome && [" ", el("b.detail", outcome)])));
}

function endingSection(end) {
    return end && section("How it ended", "", el("article.finding.error",
        el("p", el("b", prose(end.summary))),
        end.last_calls.length > 0 && el("ul.sites", end.last_calls.map(lastCall)),
        end.culprit && el("dl.fixes", el("div", el("dt", "Likely culprit"), el("dd", prose(end.culprit),
            end.culprit_site && [" See ", frameText(end.culprit_site, baseName)])))));
}
