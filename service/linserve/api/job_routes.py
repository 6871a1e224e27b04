"""Following and cancelling trainings."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from linserve.api.context import json_response, query_options, services
from linserve.api.schemas import Job, Jobs
from linserve.registry.job_records import JobSummary
from linserve.requests import NoOptions
from linserve.use_cases.describe import describe

JobId = Annotated[str, Path(description="From the `Location` of a training's 202 answer.")]

router = APIRouter(tags=["Jobs"])


@router.get("/jobs", summary="List the latest trainings")
async def list_jobs(request: Request) -> Jobs:
    """Those of every replica, whether or not their callers are waiting for them."""
    query_options(request, NoOptions)
    return Jobs(jobs=await services(request).trainer.latest())


@router.get("/jobs/{id}", summary="Follow a training", response_model=Job)
async def show_job(id: JobId, request: Request) -> Response:
    """Ask again until `status` is `succeeded`, `failed` or `cancelled`."""
    query_options(request, NoOptions)
    return await job_response(request, await services(request).trainer.job(id))


@router.delete("/jobs/{id}", summary="Cancel a training", response_model=Job)
async def cancel_job(id: JobId, request: Request) -> Response:
    """A cancelled training stores nothing. One that had already ended is shown as it ended."""
    query_options(request, NoOptions)
    return await job_response(request, await services(request).trainer.cancel(id))


async def job_response(request: Request, job: JobSummary, status: int = 200) -> Response:
    """A job as JSON, with its version in full once it has made one."""
    stored = job.version and await services(request).catalog.get(job.model, job.version)
    return await asyncio.to_thread(
        lambda: json_response(Job(**dict(job), result=describe(stored) if stored else None), status)
    )
