"""Read each form of corpus file as blocks of documents."""
