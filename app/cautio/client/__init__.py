"""A client for the service. It loads none of the solvers."""

from cautio.client.core import Client, Job, ServiceError, check
from cautio.interface.uploads import Episodes, Model

__all__ = ["Client", "Episodes", "Job", "Model", "ServiceError", "check"]
