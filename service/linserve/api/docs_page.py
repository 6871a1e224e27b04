"""The OpenAPI page, with Swagger's own files, so that it needs no internet."""

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

ASSETS_PATH = "/static"

DESCRIPTION = """
Post labelled rows, and get a named, versioned logistic, softmax or LDA classifier.

Each call below is prefilled. Execute them from top to bottom to train a model on 17 watermelons,
use it and delete it. Deleting a version needs one that isn't live, importing needs an export, and
jobs need an ID. For your own file, choose `multipart/form-data` as the request body and fill in
`target`, or use [the web page](./).
"""
# In the order in which their examples can be run.
TAGS = [
    "Train",
    "Score and judge",
    "Follow outcomes",
    "Report and export",
    "Release",
    "Open Inference Protocol",
    "Manage",
    "Jobs",
    "Monitor",
]

# Training has dozens of options, which would push its Execute button far out of sight.
_STYLE = """<style>
.swagger-ui .parameters-container { max-height: 14rem; overflow-y: auto; }
.swagger-ui .parameters-container:has(tr:nth-child(3))::after {
  content: "Scroll for more options"; display: block; position: sticky; bottom: 0; padding: 0 20px;
  text-align: right; font: italic 13px sans-serif; pointer-events: none;
}
.swagger-ui textarea { min-height: 10rem; }
</style>"""


def add_docs_page(app: FastAPI) -> None:
    """Its links are relative, so that it works under any prefix."""
    page = get_swagger_ui_html(
        openapi_url="openapi.json",
        title="linserve's API",
        swagger_js_url=f".{ASSETS_PATH}/swagger-ui-bundle.js",
        swagger_css_url=f".{ASSETS_PATH}/swagger-ui.css",
        swagger_favicon_url=f".{ASSETS_PATH}/favicon.png",
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
    )
    html = bytes(page.body).decode().replace("</head>", f"{_STYLE}</head>")
    app.add_api_route("/docs", lambda: HTMLResponse(html), include_in_schema=False)
    app.mount(ASSETS_PATH, StaticFiles(packages=[("fastapi_offline", "static")]))
