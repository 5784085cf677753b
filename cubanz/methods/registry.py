"""The methods by name. The command line lists them without importing any."""

# Name: (module, class)
METHODS = {
    "cubanz": ("default", "CuBANz"),
    "published": ("published", "Published"),
    "annz": ("annz", "ANNz"),
    "hyperz-cww": ("presets", "HyperzCWW"),
    "hyperz-bc": ("presets", "HyperzBC"),
    "sdss-lrg": ("presets", "SDSSLRG"),
    "bpz": ("presets", "BPZ"),
    "lephare": ("presets", "LePhare"),
    "zebra": ("presets", "Zebra"),
    "deep-field": ("presets", "DeepField"),
    "star-galaxy": ("star_galaxy", "StarGalaxy"),
}
