"""The verbs of the product. The command line and the workbench are thin views over these."""
