"""Decides when a site needs a new login. It does no I/O."""

from dataclasses import dataclass, field

from crawlkit.protocols.http.sessions import SessionCheck, SessionState
from topology.lru import LruCache

MAX_LOGINS_FOR_A_URL = 2


@dataclass(slots=True)
class LoginState:
    """Whether a fetcher is logged in to one site, and what its logins have been good for."""

    is_open: bool = False
    logged_in_at: float = 0.0
    """When this fetcher last logged in; 0 if it has only the cookies of an earlier run."""
    lost_by: SessionCheck | None = None
    _is_fresh: bool = False
    _has_worked: bool = False
    _may_guess: bool = True
    _logins_for: LruCache[str, int] = field(default_factory=lambda: LruCache(1000))

    def opened(self, at: float) -> None:
        self.is_open, self.logged_in_at, self.lost_by, self._is_fresh = True, at, None, True

    def note_good_page(self) -> None:
        self._is_fresh, self._has_worked = False, True

    def doubts(self, link: str) -> bool:
        """Whether to log in again, once, since this page has not had what it had before."""
        if self._is_fresh or link in self._logins_for:
            return False
        self._logins_for.put(link, 1)
        self.is_open = False
        return True

    def sends_back(self, link: str, check: SessionCheck) -> bool:
        """Whether a URL that was turned away is due again, after a login that is or was needed."""
        if not self.is_open or check.page.fetched_at < self.logged_in_at:
            return True
        if check.control_url or check.state is SessionState.UNKNOWN:
            return False
        logins = self._logins_for.get(link, 0)
        if check.state is SessionState.ALIVE:
            # The control pages may be open to all, so a login is tried until one has not helped.
            self._may_guess &= not logins
            if self._is_fresh or not (self._may_guess and check.is_doubtful):
                return False
        elif check.state is SessionState.UNPROVEN and self._is_fresh:
            if logins and self._has_worked:  # This user may just not see it.
                check.state = SessionState.ALIVE
            return False
        self.is_open, self.lost_by = False, check
        if logins >= MAX_LOGINS_FOR_A_URL:  # It logs its visitor out.
            check.state = SessionState.ALIVE
            return False
        self._logins_for.put(link, logins + 1)
        return True
