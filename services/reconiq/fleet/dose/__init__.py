"""The dose of each stored series and exam, which is worked out again whenever a result or a dose report comes."""
