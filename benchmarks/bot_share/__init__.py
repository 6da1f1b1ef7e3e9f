"""One job three ways: each host's share of bots, over a minute that slides by ten seconds.

Each is a script of BROKER SOURCE TARGET COUNT [OPTION...] that ends with its input. With the option
`schema` it decodes only the two fields that it needs.
"""

BOTS = "bot|crawler|spider|scraper"
SIZE_MS, SLIDE_MS = 60_000, 10_000
FIELDS = {"host": "string", "user_agent": "string"}
