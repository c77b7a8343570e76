"""How far a result can be trusted: hide known calls, score methods on them, and check sites, samples and calls."""
