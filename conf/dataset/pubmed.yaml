name: pubmed
