// Draws the model's predictions on Potato's canvas, and answers each expression with one key.
// A prediction is only painted: it becomes one of the reviewer's regions when they accept or edit it.
"use strict";
document.addEventListener("DOMContentLoaded", () => {
    const PREDICTED = "#ff2d95";
    const MARKED = "#00c853";
    const ALL_MARKED = "all_marked";
    const LANDMARK_RADIUS_PX = 8;
    const HELP = {
        label: "Is the dashed box one whole thing of this name? To move it, edit it or draw a new one.",
        name: "Draw each one that has no box yet. Then say that there are no more.",
        other: "Draw anything else that you want labelled, and type its name.",
    };
    if (!window.GroundingEvalManager || !window.ImageAnnotationManager) return;

    // Potato records the centre of a point's dot and its text together, which is to the right of the click.
    const coordinatesOf = ImageAnnotationManager.prototype._getObjectCoordinates;
    ImageAnnotationManager.prototype._getObjectCoordinates = function (shape) {
        if (!this.image || shape.annotationData.type !== "landmark") return coordinatesOf.call(this, shape);
        return {
            x: (shape.left + LANDMARK_RADIUS_PX - this.image.left) / (this.image.width * this.image.scaleX),
            y: (shape.top + LANDMARK_RADIUS_PX - this.image.top) / (this.image.height * this.image.scaleY),
        };
    };

    // Until the image has loaded the canvas is empty, and Potato would save that over the first answer.
    let started = false;
    const capture = GroundingEvalManager.prototype._captureActive;
    GroundingEvalManager.prototype._captureActive = function () {
        if (started) capture.call(this);
    };

    const waiting = setInterval(() => {
        const grounding = document.querySelector(".grounding-eval-container")?.groundingManager;
        if (!grounding?.activeId || !grounding.imageManager?.image) return;
        clearInterval(waiting);
        start(grounding, grounding.imageManager);
    }, 30);

    function element(tag, className, text) {
        return Object.assign(document.createElement(tag), { className, textContent: text });
    }

    function start(grounding, drawing) {
        const canvas = drawing.canvas;
        const item = window.potatoInstanceFields().groundmill;
        const active = () => item.expressions.find((each) => each.id === grounding.activeId);
        const regionsOf = (id) => grounding.answers[id]?.regions || [];
        const boxesOf = (id) => regionsOf(id).filter((region) => region.type === "bbox");
        const nameField = () => document.getElementById("attr-region-name");

        function advance() {
            const ids = grounding.expressions.map((each) => each.id);
            const next = ids[ids.indexOf(grounding.activeId) + 1];
            if (next) grounding.selectExpression(next);
        }

        function adopt() {
            const [prediction] = grounding.predictions[grounding.activeId];
            if (!boxesOf(grounding.activeId).length) drawing.addAnnotation(prediction);
        }

        function yes() {
            if (active().kind === "label") adopt();
            if (regionsOf(grounding.activeId).length) advance();
        }

        function no() {
            if (active().kind === "label" || !regionsOf(grounding.activeId).length) {
                grounding.markAbsent();
            } else {
                grounding.setVerdict(ALL_MARKED);
                advance();
            }
        }

        function edit() {
            if (active().kind === "label") adopt();
            drawing._selectTool("bbox");
            const boxes = canvas.getObjects().filter((shape) => shape.annotationData?.type === "bbox");
            if (!boxes.length) return;
            canvas.setActiveObject(boxes.at(-1)).requestRenderAll();
            nameField()?.focus();
        }

        const actions = { y: yes, n: no, e: edit, s: advance };
        const buttons = {};
        const panel = element("div", "review-panel", "");
        const question = element("p", "review-question", "");
        const help = element("p", "review-help", "");
        panel.append(element("p", "review-instruction", item.instruction), question, help);
        for (const [key, action] of Object.entries(actions)) {
            buttons[key] = Object.assign(element("button", "review-button", ""), { type: "button", onclick: action });
            panel.append(buttons[key]);
        }
        grounding.list.parentElement.before(panel);

        document.addEventListener("keydown", (event) => {
            if (event.key === "Enter" && event.target.matches(".attribute-control")) {
                event.preventDefault();
                event.target.blur();
            } else if (!drawing._isTypingTarget(event.target) && !(event.ctrlKey || event.metaKey || event.altKey)) {
                const action = !event.repeat && actions[event.key.toLowerCase()];
                if (!action) return;
                event.preventDefault();
                action();
            }
        });

        // Potato keeps what was typed only once the field loses focus, which a click on the canvas does not cause.
        canvas.on("mouse:down:before", () => {
            if (document.activeElement.matches(".attribute-control")) document.activeElement.blur();
            // Potato saves the wrong coordinates for shapes that are selected together, or turned.
            canvas.selection = false;
        });
        fabric.Object.prototype.controls.mtr.visible = false;
        // A click inside a box would select it, and that is just where a point belongs.
        const setTool = drawing.setTool;
        drawing.setTool = function (tool) {
            canvas.skipTargetFind = tool === "landmark";
            setTool.call(this, tool);
        };

        grounding._advance = advance;
        const render = grounding._render;
        grounding._render = function () {
            render.call(this);
            const { text, kind } = active();
            const isLabel = kind === "label";
            question.textContent = text;
            help.textContent = HELP[kind];
            buttons.y.textContent = "Y  Accept";
            buttons.y.hidden = !isLabel;
            buttons.n.textContent = isLabel ? "N  Reject" : "N  No more";
            buttons.e.textContent = isLabel ? "E  Move or rename" : "E  Name it";
            buttons.s.textContent = "S  Skip";
            canvas.requestRenderAll();
        };

        function paint(context, region, text, colour, dashes) {
            const image = drawing.image;
            const [zoom, , , , panX, panY] = canvas.viewportTransform;
            const [across, down] = [image.width * image.scaleX * zoom, image.height * image.scaleY * zoom];
            const { x, y, width, height } = region.coordinates;
            const [left, top] = [image.left * zoom + panX + x * across, image.top * zoom + panY + y * down];
            context.save();
            Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth: 2, font: "14px sans-serif" });
            context.setLineDash(dashes);
            context.strokeRect(left, top, width * across, height * down);
            const baseline = Math.max(top, 18);
            context.fillRect(left - 1, baseline - 18, context.measureText(text).width + 8, 18);
            context.fillStyle = "white";
            context.fillText(text, left + 3, baseline - 5);
            context.restore();
        }

        canvas.on("after:render", () => {
            const context = canvas.getContext();
            const { id, kind, name } = active();
            if (kind === "label") {
                const [prediction] = grounding.predictions[id];
                if (!boxesOf(id).length) paint(context, prediction, `model: ${name}`, PREDICTED, [7, 5]);
                return;
            }
            for (const other of item.expressions.filter((each) => each.id !== id)) {
                for (const region of boxesOf(other.id)) {
                    paint(context, region, region.attributes?.name || other.name || "?", MARKED, []);
                }
            }
        });

        grounding._restoreFromInput();
        grounding._restoreActive();
        started = true;
        drawing._selectTool("bbox");
        grounding._render();
        document.body.classList.add("review-ready");
    }
});
