"""The two codes of an airline."""

# ICE, which is Icelandair's, is left out: in a search it is as likely to be a German train.
IATA_OF_ICAO = {
    "AAL": "AA", "AAR": "OZ", "AAY": "G4", "ABY": "G9", "ACA": "AC", "AEA": "UX", "AEE": "A3", "AFL": "SU",
    "AFR": "AF", "AHY": "J2", "AIC": "AI", "AIQ": "FD", "ALK": "UL", "AMC": "KM", "AMX": "AM", "ANA": "NH",
    "ANE": "YW", "ANZ": "NZ", "ARG": "AR", "ASA": "AS", "ASL": "JU", "AUA": "OS", "AUI": "PS", "AVA": "AV",
    "AXB": "IX", "AXM": "AK", "AZA": "AZ", "AZU": "AD", "BAW": "BA", "BBC": "BG", "BEL": "SN", "BKP": "PG",
    "BRU": "B2", "BTI": "BT", "CAL": "CI", "CCA": "CA", "CCM": "XK", "CEB": "5J", "CES": "MU", "CFG": "DE",
    "CHH": "HU", "CMP": "CM", "CPA": "CX", "CQH": "9C", "CRK": "HX", "CRL": "SS", "CSA": "OK", "CSC": "3U",
    "CSN": "CZ", "CSZ": "ZH", "CTN": "OU", "CXA": "MF", "DAH": "AH", "DAL": "DL", "DLA": "EN", "DLH": "LH",
    "EDW": "WK", "EIN": "EI", "EJU": "U2", "ELY": "LY", "ETD": "EY", "ETH": "ET", "EVA": "BR", "EWG": "EW",
    "EXS": "LS", "EZS": "U2", "EZY": "U2", "FDB": "FZ", "FFT": "F9", "FIN": "AY", "FJI": "FJ", "FWI": "TX",
    "GFA": "GF", "GIA": "GA", "GLO": "G3", "HAL": "HA", "HVN": "VN", "IBB": "NT", "IBE": "IB", "IBS": "I2",
    "IGO": "6E", "ITY": "AZ", "JAL": "JL", "JBU": "B6", "JJA": "7C", "JST": "JQ", "JZR": "J9", "KAC": "KU",
    "KAL": "KE", "KLM": "KL", "KNE": "XY", "KQA": "KQ", "KZR": "KC", "LAN": "LA", "LGL": "LG", "LNI": "JT",
    "LOG": "LM", "LOT": "LO", "LZB": "FB", "MAS": "MH", "MAU": "MK", "MEA": "ME", "MSR": "MS", "NAX": "DY",
    "NKS": "NK", "NOZ": "DY", "NSZ": "D8", "OMA": "WY", "PAL": "PR", "PBD": "DP", "PGT": "PC", "PIA": "PK",
    "POE": "PD", "QFA": "QF", "QTR": "QR", "RAM": "AT", "RJA": "RJ", "ROT": "RO", "RWD": "WB", "RYR": "FR",
    "SAA": "SA", "SAS": "SK", "SBI": "S7", "SCX": "SY", "SEJ": "SG", "SIA": "SQ", "SVA": "SV", "SVR": "U6",
    "SWA": "WN", "SWR": "LX", "SXS": "XQ", "TAM": "JJ", "TAP": "TP", "TAR": "TU", "TGW": "TR", "THA": "TG",
    "THY": "TK", "TOM": "BY", "TRA": "HV", "TSC": "TS", "TVF": "TO", "TVS": "QS", "UAE": "EK", "UAL": "UA",
    "UZB": "HY", "VIR": "VS", "VIV": "VB", "VJC": "VJ", "VLG": "VY", "VOE": "V7", "VOI": "Y4", "VOZ": "VA",
    "WIF": "WF", "WJA": "WS", "WZZ": "W6",
}  # fmt: skip
