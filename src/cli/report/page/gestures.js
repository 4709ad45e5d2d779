/* Turns the wheel, drags and pinches into calls of `zoom(factor, x)`, `pan(dx, dy)` and `hover(x, y)`, in pixels. */
/* exported followWheel, followPointers */

function followWheel(node, target) {
    node.addEventListener("wheel", event => {
        const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 32;
        const [across, down] = [event.deltaX * pixels, event.deltaY * pixels];
        if (event.shiftKey || Math.abs(across) > Math.abs(down)) {
            target.pan(across || down, 0);
            event.preventDefault();
            return;
        }
        /* A pinch on a touchpad arrives as small steps with Ctrl held. */
        const factor = Math.exp(-down * (event.ctrlKey ? 0.01 : 0.003));
        /* With nothing left to zoom out of, the wheel scrolls the page as usual. */
        if (target.zoom(factor, event.offsetX) || factor > 1 || event.ctrlKey)
            event.preventDefault();
    }, {passive: false});
}

function followPointers(node, target) {
    const pressed = new Map();
    const placeOf = event => {
        const box = node.getBoundingClientRect();
        return {x: event.clientX - box.left, y: event.clientY - box.top};
    };
    node.addEventListener("pointerdown", event => {
        if (event.button)
            return;
        const place = placeOf(event);
        node.setPointerCapture(event.pointerId);
        pressed.set(event.pointerId, place);
        target.hover(place.x, place.y);
    });
    node.addEventListener("pointermove", event => {
        const [before, now] = [pressed.get(event.pointerId), placeOf(event)];
        if (!before) {
            target.hover(now.x, now.y);
            return;
        }
        pressed.set(event.pointerId, now);
        const other = [...pressed.values()].find(place => place !== now);
        const distance = place => Math.max(Math.hypot(place.x - other.x, place.y - other.y), 1);
        if (other)
            target.zoom(distance(now) / distance(before), other.x);
        else
            target.pan(before.x - now.x, event.pointerType === "touch" ? 0 : before.y - now.y);
    });
    for (const type of ["pointerup", "pointercancel"])
        node.addEventListener(type, event => pressed.delete(event.pointerId));
    /* A finger leaves at the end of every tap, and what it tapped should stay marked. */
    node.addEventListener("pointerleave", event => event.pointerType !== "touch" && target.hover(-1, -1));
}
