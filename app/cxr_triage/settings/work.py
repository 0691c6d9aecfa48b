from pydantic import BaseModel, Field


class WorkSettings(BaseModel):
    serve_runs_jobs: bool = True
    worker_timeout_seconds: float = Field(default=30, gt=0)
    max_batch_files: int = Field(default=100_000, ge=1)
    max_batch_gib: float = Field(default=200, gt=0)
    max_waiting_batch_files: int = Field(default=200_000, ge=1)
