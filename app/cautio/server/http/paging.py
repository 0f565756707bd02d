"""The parameters of every list."""

from typing import Annotated

from fastapi import Query

USUAL_PAGE, LARGEST_PAGE, LAST_CURSOR = 50, 1000, 2**31 - 1

Limit = Annotated[int, Query(ge=1, le=LARGEST_PAGE)]
Cursor = Annotated[int | None, Query(ge=0, le=LAST_CURSOR)]
