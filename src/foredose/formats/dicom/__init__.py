"""DICOM-RT: structure sets, doses, plans and CT."""
