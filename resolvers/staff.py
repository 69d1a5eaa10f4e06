"""Who is staff: those with the write token, or else those whom the application accepts."""

import hmac
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from inspect import isawaitable

from starlette.requests import HTTPConnection
from starlette.types import Scope

from shopql.data.util.deadline import Deadline
from shopql.data.util.logs import logger
from shopql.resolvers.errors import Unauthenticated

IS_STAFF_SECONDS = 5  # enough to ask another service, and less than a client's usual patience

IsStaff = Callable[[HTTPConnection], bool | Awaitable[bool]]


@dataclass(frozen=True, slots=True)
class Staff:
    token: bytes = field(default=b"", repr=False)
    is_staff: IsStaff | None = None
    """The application's own test. If there is one, the token counts for nothing."""

    async def recognises(self, scope: Scope, authorization: bytes) -> bool:
        """Whether this request is from staff. A test that fails, or takes too long, says no."""
        if self.is_staff is None:
            if not self.token:
                return False
            scheme, _, token = authorization.partition(b" ")
            return scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), self.token)
        try:
            answer = self.is_staff(HTTPConnection(scope))
            if isawaitable(answer):
                async with Deadline(IS_STAFF_SECONDS):
                    answer = await answer
            return bool(answer)
        except Exception:
            logger.exception("is_staff gave no answer, so the request is not taken for staff's")
            return False

    def refusal(self) -> Unauthenticated:
        """What to tell someone who is not staff, and has asked for what only staff may."""
        if self.is_staff:
            return Unauthenticated("This is only for staff.")
        if not self.token:
            return Unauthenticated(
                "This needs the write token, and none is set. Start shopql with "
                "SHOPQL_WRITE_TOKEN set, and send the header 'Authorization: Bearer <token>'."
            )
        return Unauthenticated(
            "This needs the header 'Authorization: Bearer <token>', with the right token."
        )
