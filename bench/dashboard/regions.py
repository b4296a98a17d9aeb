"""Where the load generator's invented resorts are. A sale names only its resort."""

PLACES = {
    "Rockies": ("Alderwind", "Cinderfell", "Juniperhorn", "Larchhollow"),
    "Alps": ("Brackenhorn", "Ivorcairn", "Kestrelfell"),
    "Nordics": ("Emberlund", "Glimmerdal", "Marmotdal"),
    "New England": ("Frostwick", "Harrowmere"),
    "Andes": ("Duskmere", "Nimbusholt"),
}
LANDFORMS = ("Peak", "Basin", "Ridge")

REGIONS = {
    f"{place} {landform}": region
    for region, places in PLACES.items()
    for place in places
    for landform in LANDFORMS
}
ELSEWHERE = "Elsewhere"


def region_of(resort: str) -> str:
    return REGIONS.get(resort, ELSEWHERE)
