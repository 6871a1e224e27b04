"""A pool's task that says something in each way that a library might."""

import logging
import warnings

import distributed

from linserve.logs import log


def chatter(upload, server):
    distributed.client.logger.warning("Couldn't gather")
    logging.getLogger("library").warning("A message\nwith its details")
    logging.getLogger("library").warning("Not a number: %d", "text")
    warnings.warn(upload, RuntimeWarning, stacklevel=1)
    log("Our own")
