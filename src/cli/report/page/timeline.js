/* The timeline: which stretch of time is in view, which span is marked, and the controls for both. */
/* global el, clamp, swatch, formatTime, formatMoment, formatBytes, showTooltip, hideTooltip */
/* global CATEGORIES, arrangeLanes, firstReaching, Painter, AXIS_HEIGHT, ROW_HEIGHT, followWheel, followPointers */
/* exported Timeline */

const SHORTEST_VIEW = 1; /* microseconds */
const POINTER_SLACK = 3; /* pixels by which the pointer may miss a span */

class Timeline {
    constructor(data) {
        const {lanes, spans, start, end} = arrangeLanes(data);
        Object.assign(this, {spans, start, end, view: {from: start, to: end, scroll: 0}, marked: null, frame: 0});
        this.canvas = el("canvas");
        this.painter = new Painter(this.canvas, lanes);

        /* The canvas is only as tall as the window onto the lanes, since browsers limit its size. */
        const track = el("div", this.canvas);
        track.style.height = `${this.painter.fullHeight}px`;
        this.window = el("div.lanes", {
            tabindex: 0,
            role: "application",
            "aria-label": "Timeline of host threads and device queues",
            "aria-describedby": "timeline-keys",
        }, track);
        this.node = el("div.timeline", this.toolbar(), this.window, el("p.hint", {id: "timeline-keys"},
            "Wheel, pinch or ", el("kbd", "+"), el("kbd", "\u2212"), " zooms. Drag or ", el("kbd", "\u2190"),
            el("kbd", "\u2192"), " pans. ", el("kbd", "N"), el("kbd", "P"), " step through spans, a double click or ",
            el("kbd", "Enter"), " fits one, and ", el("kbd", "0"), " resets."));

        followWheel(this.canvas, this);
        followPointers(this.canvas, this);
        this.canvas.addEventListener("dblclick", event => this.fit(this.spanAt(event.offsetX, event.offsetY)));
        this.window.addEventListener("keydown", event => this.press(event));
        this.window.addEventListener("scroll", () => this.redraw());
        this.window.addEventListener("blur", () => this.mark(null));
    }

    /* To be called once the node is in the document, and so has a size. */
    begin() {
        const prepare = () => {
            this.painter.prepare(this.window.clientWidth, this.window.clientHeight);
            this.draw();
        };
        prepare();
        new ResizeObserver(prepare).observe(this.window);
        /* A change of the screen's density shows only as this event. */
        addEventListener("resize", prepare);
        matchMedia("(prefers-color-scheme: dark)").addEventListener("change", prepare);
    }

    toolbar() {
        const button = (text, label, action) => {
            const node = el("button.action", {"aria-label": label}, text);
            node.addEventListener("click", action);
            return node;
        };
        const used = new Set(this.spans.map(span => span.category));
        this.range = el("span.quiet.range");
        return el("div.toolbar",
            el("ul.key", CATEGORIES.map(({tint, title}, index) => used.has(index) && el("li", swatch(tint), title))),
            el("div.controls", this.range, button("\u2212", "Zoom out", () => this.zoom(0.5)),
                button("+", "Zoom in", () => this.zoom(2)), button("Reset", "Reset the zoom", () => this.reset())));
    }

    length() {
        return this.view.to - this.view.from;
    }

    draw() {
        this.frame = 0;
        this.view.scroll = this.window.scrollTop;
        this.painter.paint(this.view, this.marked);
        const whole = formatTime((this.end - this.start) * 1e-6);
        const part = formatTime(this.length() * 1e-6);
        this.range.textContent = part === whole ? `All ${whole}` : `${part} of ${whole}`;
    }

    /* Input can arrive faster than frames. */
    redraw() {
        this.frame = this.frame || requestAnimationFrame(() => this.draw());
    }

    limitLength(length) {
        return clamp(length, SHORTEST_VIEW, this.end - this.start);
    }

    /* Returns whether the view changed. */
    look(wantedFrom, wantedLength) {
        const length = this.limitLength(wantedLength);
        const from = clamp(wantedFrom, this.start, this.end - length);
        const hasChanged = from !== this.view.from || from + length !== this.view.to;
        Object.assign(this.view, {from, to: from + length});
        this.mark(null);
        return hasChanged;
    }

    reset() {
        this.look(this.start, Infinity);
    }

    zoom(factor, x = this.painter.width / 2) {
        const length = this.limitLength(this.length() / factor);
        return this.look(this.view.from + (this.length() - length) * x / this.painter.width, length);
    }

    pan(across, down) {
        this.window.scrollTop += down;
        this.look(this.view.from + this.length() * across / this.painter.width, this.length());
    }

    centre(span, length) {
        this.look((span.start + span.end - length) / 2, length);
    }

    fit(span) {
        if (!span)
            return;
        this.centre(span, this.limitLength(span.duration * 1.5));
        this.reveal(span);
    }

    /* Marks a span, after bringing it into view. */
    reveal(span) {
        if (span.end < this.view.from || span.start > this.view.to)
            this.centre(span, this.length());
        const {top} = span.row;
        this.window.scrollTop = clamp(this.window.scrollTop, top + ROW_HEIGHT - this.painter.height, top - AXIS_HEIGHT);
        const [left, right] = this.painter.edges(this.view, span);
        this.mark(span, (left + right) / 2, top + ROW_HEIGHT / 2 - this.window.scrollTop);
    }

    step(direction) {
        const index = this.marked ? this.spans.indexOf(this.marked) + direction :
            this.spans.findIndex(span => span.end >= this.view.from);
        this.reveal(this.spans[clamp(index, 0, this.spans.length - 1)]);
    }

    press(event) {
        const stride = this.painter.width / 8;
        const action = {
            "+": () => this.zoom(1.5),
            "=": () => this.zoom(1.5),
            "-": () => this.zoom(1 / 1.5),
            "0": () => this.reset(),
            arrowleft: () => this.pan(-stride, 0),
            arrowright: () => this.pan(stride, 0),
            n: () => this.step(1),
            p: () => this.step(-1),
            enter: () => this.fit(this.marked),
        }[event.key.toLowerCase()];
        if (!action || event.ctrlKey || event.metaKey || event.altKey)
            return;
        event.preventDefault();
        action();
    }

    /* The span nearest to a point; of several under it, the last painted. */
    spanAt(x, y) {
        const row = this.painter.rowAt(this.view, y);
        if (!row)
            return null;
        const perPixel = this.length() / this.painter.width;
        const time = this.view.from + x * perPixel;
        let [nearest, least] = [null, POINTER_SLACK * perPixel];
        for (let index = firstReaching(row, time - least); index < row.spans.length; index++) {
            const span = row.spans[index];
            if (span.start > time + least)
                break;
            const distance = Math.max(span.start - time, time - span.end, 0);
            if (distance <= least)
                [nearest, least] = [span, distance];
        }
        return nearest;
    }

    hover(x, y) {
        this.mark(this.spanAt(x, y), x, y);
    }

    mark(span, x, y) {
        this.marked = span;
        this.redraw();
        if (!span) {
            hideTooltip();
            return;
        }
        const {tint, title} = CATEGORIES[span.category];
        showTooltip(this.canvas, x, y, {tint, title: span.name, detail: `${title}, on ${span.lane.name}`, rows: [
            ["Start", formatMoment(span.start * 1e-6, this.length() / this.painter.width * 1e-6)],
            ["Duration", formatTime(span.duration * 1e-6)],
            span.bytes > 0 && ["Size", formatBytes(span.bytes)],
        ]});
    }
}
