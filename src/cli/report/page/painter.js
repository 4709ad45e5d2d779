/* Paints lanes on a canvas. A view has `from` and `to` in microseconds, and `scroll` in pixels. */
/* global CATEGORIES, firstReaching, timeTicks, clamp */
/* exported Painter */

const AXIS_HEIGHT = 26;
const ROW_HEIGHT = 22;
const BAR_HEIGHT = 20;
const TITLE_HEIGHT = 22;
const LANE_GAP = 6;
const NARROWEST_BAR = 2; /* in pixels; narrower spans are summed up by column */

class Painter {
    constructor(canvas, lanes) {
        this.canvas = canvas;
        this.context = canvas.getContext("2d");
        this.lanes = lanes;
        let top = AXIS_HEIGHT;
        for (const lane of lanes) {
            lane.top = top;
            lane.rows.forEach((row, index) => row.top = top + TITLE_HEIGHT + index * ROW_HEIGHT);
            top = lane.bottom = top + TITLE_HEIGHT + lane.rows.length * ROW_HEIGHT + LANE_GAP;
        }
        this.fullHeight = top;
    }

    /* Takes the size, the screen's density and the colours anew. */
    prepare(width, height) {
        Object.assign(this, {width, height});
        this.canvas.style.height = `${height}px`;
        this.canvas.width = Math.round(width * devicePixelRatio);
        this.canvas.height = Math.round(height * devicePixelRatio);
        this.context.scale(devicePixelRatio, devicePixelRatio);
        const style = getComputedStyle(this.canvas);
        const palette = ["ink", "quiet", "rule", "card", "on-tint", ...CATEGORIES.map(category => category.tint)];
        this.colours = Object.fromEntries(palette.map(name => [name, style.getPropertyValue(`--${name}`)]));
        this.tints = CATEGORIES.map(category => this.colours[category.tint]);
        this.context.font = `11px ${style.fontFamily}`;
        this.context.textBaseline = "middle";
        this.labelWidths = new Map();
        this.shares = new Float32Array((Math.ceil(width) + 1) * CATEGORIES.length);
    }

    x(view, time) {
        return (time - view.from) / (view.to - view.from) * this.width;
    }

    /* The row at a height on the canvas. */
    rowAt(view, y) {
        const lane = y > AXIS_HEIGHT && this.lanes.find(each => y + view.scroll < each.bottom);
        return lane && lane.rows[Math.floor((y + view.scroll - lane.top - TITLE_HEIGHT) / ROW_HEIGHT)];
    }

    rectangle(colour, ...box) {
        this.context.fillStyle = colour;
        this.context.fillRect(...box);
    }

    text(colour, text, x, y) {
        this.context.fillStyle = colour;
        this.context.fillText(text, x, y);
    }

    paint(view, marked) {
        const {context, colours, width, height} = this;
        const ticks = timeTicks(view.from, view.to, Math.max(width / 90, 2));
        this.rectangle(colours.card, 0, 0, width, height);
        for (const tick of ticks)
            this.rectangle(colours.rule, Math.round(this.x(view, tick.value)), 0, 1, height);

        context.save();
        context.beginPath();
        context.rect(0, AXIS_HEIGHT, width, height);
        context.clip();
        context.translate(0, -view.scroll);
        for (const lane of this.lanes)
            if (lane.bottom > view.scroll && lane.top < view.scroll + height)
                this.paintLane(view, lane);
        if (marked) {
            const [left, right] = this.edges(view, marked);
            context.strokeStyle = colours.ink;
            context.lineWidth = 1.5;
            context.strokeRect(left - 0.5, marked.row.top - 0.5, Math.max(right - left, 1) + 1, BAR_HEIGHT + 1);
        }
        context.restore();

        for (const {value, label} of ticks)
            if (this.x(view, value) + 6 + context.measureText(label).width < width)
                this.text(colours.quiet, label, Math.round(this.x(view, value)) + 6, AXIS_HEIGHT / 2);
    }

    paintLane(view, lane) {
        const kind = lane.kind === "host" ? "Host" : "Device";
        const middle = lane.top + TITLE_HEIGHT / 2 + 1;
        const nameAt = 12 + this.labelWidth(kind);
        this.rectangle(this.colours.rule, 0, lane.top, this.width, 1);
        this.rectangle(this.colours.card, 1, lane.top + 4, nameAt + this.labelWidth(lane.name) + 4, TITLE_HEIGHT - 6);
        this.text(this.colours.quiet, kind, 6, middle);
        this.text(this.colours.ink, lane.name, nameAt, middle);
        lane.rows.forEach(row => this.paintRow(view, row));
    }

    /* Cut to just beyond the canvas, since huge coordinates lose precision. */
    edges(view, span) {
        return [span.start, span.end].map(time => clamp(this.x(view, time), -4, this.width + 4));
    }

    paintRow(view, row) {
        const scale = this.width / (view.to - view.from);
        this.shares.fill(0);
        for (let index = firstReaching(row, view.from); index < row.spans.length; index++) {
            const span = row.spans[index];
            if (span.start > view.to)
                break;
            if (span.end < view.from)
                continue;
            if (span.duration * scale >= NARROWEST_BAR) {
                this.paintBar(view, span);
            } else {
                const column = Math.floor(clamp((span.start - view.from) * scale, 0, this.width - 1));
                this.shares[column * CATEGORIES.length + span.category] += span.duration * scale + 1e-6;
            }
        }
        this.paintColumns(row.top);
    }

    paintBar(view, span) {
        const [left, right] = this.edges(view, span);
        const top = span.row.top;
        /* The gap tells neighbours of one colour apart. */
        this.rectangle(this.tints[span.category], left, top, right - left - (right - left > 4 ? 1 : 0), BAR_HEIGHT);
        const start = Math.max(left, 0) + 5;
        if (right - start > 12 && start + this.labelWidth(span.name) + 4 < Math.min(right, this.width))
            this.text(this.colours["on-tint"], span.name, start, top + BAR_HEIGHT / 2 + 0.5);
    }

    /* Spans too short to see share their column's height by time, so that no category hides another. The column is
     * paler the more of it is idle. Painting then costs by the pixel, not by the span. */
    paintColumns(top) {
        const {shares, tints, context} = this;
        for (let at = 0; at < shares.length; at += tints.length) {
            let busy = 0;
            for (let category = 0; category < tints.length; category++)
                busy += shares[at + category];
            if (!busy)
                continue;
            context.globalAlpha = Math.min(0.65 + busy * 0.35, 1);
            for (let category = 0, y = top; category < tints.length; category++) {
                const height = shares[at + category] / busy * BAR_HEIGHT;
                if (height > 0.1)
                    this.rectangle(tints[category], at / tints.length, y, Math.max(1, Math.min(busy, 2)), height);
                y += height;
            }
        }
        context.globalAlpha = 1;
    }

    labelWidth(text) {
        if (!this.labelWidths.has(text))
            this.labelWidths.set(text, this.context.measureText(text).width);
        return this.labelWidths.get(text);
    }
}
