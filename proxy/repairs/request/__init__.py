"""Repairs of a request, made once, in chat form, for what an engine or its chat template can't take."""
