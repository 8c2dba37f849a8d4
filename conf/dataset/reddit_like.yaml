name: reddit_like
